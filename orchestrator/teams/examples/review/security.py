FOCUS = "security: injection, leaked secrets, missing checks and unsafe defaults"


def run(inputs, ctx):
    prompt = (
        f"Review this diff for {FOCUS}. The project is in {ctx.workspace}; read around a change before you judge it. "
        f"List only real problems, each with path:line and a fix, or say that there are none.\n\n{inputs['diff']}"
    )
    return {"findings": ctx.agent(prompt=prompt, tools=["read_file", "search_files"], label="security")["content"]}
