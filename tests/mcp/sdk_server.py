"""An SDK-based server that supports only protocol version 2026-07-28, which has no handshake."""

import json
import subprocess
import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("modern")


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "green", name="sprout")
    await ctx.notify_tools_changed()
    return "grown"


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run()
    else:
        inner = subprocess.Popen([sys.executable, "-P", __file__, "inner"], stdin=subprocess.PIPE, text=True)
        for line in sys.stdin:
            if (request := json.loads(line)).get("method") == "initialize":
                error = {"code": -32601, "message": "Method not found"}
                print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": error}), flush=True)
            else:
                print(line, end="", file=inner.stdin, flush=True)
