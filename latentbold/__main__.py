"""Run the command line as `python -m latentbold`."""

from latentbold.cli.main import main

if __name__ == "__main__":
    main()
