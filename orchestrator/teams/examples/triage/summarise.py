def run(inputs, ctx):
    prompt = (
        f"This issue is of the kind: {inputs['kind']}. In at most five sentences for its maintainer, say what is "
        "being asked, which of the code below it concerns, and what the reporter has left out.\n\n"
        f"{inputs['text']}\n\nCode that a search found:\n{inputs['places']}"
    )
    return {"kind": inputs["kind"], "note": ctx.agent(prompt=prompt, label="summarise")["content"]}
