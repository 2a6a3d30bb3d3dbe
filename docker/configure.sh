#!/bin/sh
# Runs inside the image once the packages are in, on both routes to it.
set -eu
useradd --uid 1000 --user-group --create-home --shell /bin/bash agent
git config --system user.name agent
git config --system user.email agent@sandbox.invalid
git config --system init.defaultBranch main
# Each Python start would otherwise import a crash reporter's hook.
rm -f /usr/lib/python3*/sitecustomize.py
# Lets Python take the workspace's bytecode from the guest, which has it only in some episodes.
echo 'import site; site.addpackage("/run/sandgym", "bytecode.pth", set())' \
    >/usr/lib/python3/dist-packages/sandgym.pth
# Each program would otherwise open 13 files for its locale, which takes as long as the rest of `ls`.
localedef --add-to-archive /usr/lib/locale/C.utf8
rm -rf /var/lib/apt/lists/* /var/cache/apt/*
