def run(inputs, ctx):
    return {"text": f"{inputs['title']}\n{inputs['body'] or ''}".strip()[:20_000]}
