def run(inputs, ctx):
    return {"places": ctx.tools.smart_context_search(inputs["text"], path=str(ctx.workspace))}
