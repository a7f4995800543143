"""A notebook server with no web page: it starts a real IPython kernel, and does what each line of a file says.
usage: notebook.py FILE
A line is "interrupt", "restart", "quit", or else a cell. All that the cells print, give or raise is printed."""

import queue
import sys

from jupyter_client.manager import start_new_kernel


def show(message):
    kind, content = message["msg_type"], message["content"]
    if kind == "stream":
        print(content["text"], end="", flush=True)
    elif kind == "execute_result":
        print(content["data"]["text/plain"], flush=True)
    elif kind == "error":
        print(content["ename"], flush=True)


manager, client = start_new_kernel()
print("ready", flush=True)
with open(sys.argv[1]) as lines:
    while (line := lines.readline().strip()) != "quit":
        if line == "interrupt":
            manager.interrupt_kernel()
        elif line == "restart":
            manager.restart_kernel()
            client.stop_channels()
            client = manager.client()
            client.start_channels()
            client.wait_for_ready()
            print("ready", flush=True)
        elif line:
            client.execute(line, stop_on_error=False)
        else:
            try:
                show(client.get_iopub_msg(timeout=0.05))
            except queue.Empty:
                pass
client.stop_channels()
manager.shutdown_kernel()
