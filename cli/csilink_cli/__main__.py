from csilink_cli.main import main

raise SystemExit(main())
