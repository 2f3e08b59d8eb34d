import json
import subprocess

from tests.support.teams import make_bundle, make_node
from tests.support.user import COMMAND


def test_a_node_calls_a_real_model(user, model_url):
    user.write_user_config(temperature=0, max_reply_tokens=40)
    body = "return {'v': ctx.agent(prompt=f\"What is the capital of {inputs['v']}?\")['content']}"
    file = user.write(
        "team.json", make_bundle([make_node("ask", body), make_node("tidy", "return {'v': inputs['v'].lower()}")])
    )
    command = [COMMAND, "team", "run", file, "--inputs", '{"v": "France"}', "--json"]
    output = subprocess.check_output(command, env=user.env | {"LLM_API_BASE": model_url}, cwd=user.project, timeout=300)
    assert "paris" in json.loads(output.splitlines()[-1])["outputs"]["v"]
