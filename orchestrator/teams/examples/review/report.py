def run(inputs, ctx):
    reviews = [f"## {focus}\n{findings}" for focus, findings in inputs.items() if findings]
    if not reviews:
        return {"report": "There are no changes to review."}
    prompt = "Merge these reviews into one list, worst first. Drop repeats, keep each path:line, and add nothing.\n\n"
    return {"report": ctx.agent(prompt=prompt + "\n\n".join(reviews), label="merge")["content"]}
