from kernel_tuner_core.cli import main

main()
