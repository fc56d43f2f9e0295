import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working folder first, where a user's json.py or random.py would shadow Python's.
    sys.path[:] = [entry for entry in sys.path if entry not in ("", os.getcwd())]

    from gbcheck.cli import main

    sys.exit(main())
