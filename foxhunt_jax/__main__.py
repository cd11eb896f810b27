from foxhunt_jax.cli.app import main

main()
