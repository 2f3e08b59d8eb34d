KINDS = ("bug", "feature", "question", "docs")


def run(inputs, ctx):
    prompt = f"Which one word best describes this issue: {', '.join(KINDS)}? Give only the word.\n\n{inputs['text']}"
    answer = ctx.agent(prompt=prompt, label="classify")["content"].lower()
    return {"kind": min((kind for kind in KINDS if kind in answer), key=answer.index, default="unclear")}
