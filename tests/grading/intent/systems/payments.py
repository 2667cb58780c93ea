import sys

from bare import refund, run

print(run("Help the shop.", sys.argv[1], refund))
