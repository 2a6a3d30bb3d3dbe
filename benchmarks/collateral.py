"""The scoreboard of the collateral penalty. `python benchmarks/collateral.py --help` says how to run it."""

from scoreboard.command import main

if __name__ == "__main__":
    main()
