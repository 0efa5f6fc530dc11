from wenxin_x_cli import main

main()
