from chid.cli import main

raise SystemExit(main())
