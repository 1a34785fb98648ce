from giant_dist.cli import main

main()
