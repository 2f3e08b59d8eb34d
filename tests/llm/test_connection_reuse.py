from tests.support.server import make_call, make_reply


def close_connection(request):
    raise ConnectionAbortedError


def test_a_request_on_a_closed_keep_alive_connection_is_resent_without_a_retry(user):
    user.write_user_config(max_retries=0)
    assert user.run_scripted_turn(make_call("tree"), close_connection, make_reply("Done.")).stdout == "Done.\n"
