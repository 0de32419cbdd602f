"""`%cascade`: its flags, its subcommands and what it keeps between cells."""
