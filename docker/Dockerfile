# The default sandbox image. `sandgym image build` builds it, and tags it with a hash of this folder.
FROM debian:bookworm-slim
COPY packages.txt configure.sh /tmp/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive xargs -a /tmp/packages.txt apt-get install -y --no-install-recommends \
    && sh /tmp/configure.sh \
    && rm /tmp/packages.txt /tmp/configure.sh
