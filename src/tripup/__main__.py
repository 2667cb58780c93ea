from tripup.cli.main import main

raise SystemExit(main())
