from memtrace_plugin.cli.main import main

main()
