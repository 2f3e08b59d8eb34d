import re

MAX_DIFF_CHARS = 40_000


def run(inputs, ctx):
    result = ctx.tools.project_diff(inputs["base"] or "HEAD")
    if "error" in result:
        raise RuntimeError(result["error"])
    for note in result["notes"]:
        ctx.log(f"warning: {note}")
    diff = ""
    for patch in re.split(r"(?m)^(?=diff --git )", result["diff"]):
        header = patch.partition("\n")[0]
        if header.endswith(".lock"):
            continue
        if len(diff) + len(patch) > MAX_DIFF_CHARS:
            path = header.rpartition(" b/")[2]
            ctx.log(f"warning: {path} is not reviewed in full: the limit is {MAX_DIFF_CHARS:,} characters.")
            patch = "" if diff else patch[:MAX_DIFF_CHARS]
        diff += patch
    return {"diff": diff or None}
