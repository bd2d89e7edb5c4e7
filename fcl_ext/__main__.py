"""``python -m fcl_ext`` and ``torchrun -m fcl_ext`` are the ``fcl`` command."""

from fcl_ext.cli import main

raise SystemExit(main())
