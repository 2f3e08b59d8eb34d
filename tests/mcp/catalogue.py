"""300 similar tools on five servers, as in generated APIs, with a search query for each."""

RESOURCES_BY_SERVER = {
    "tracker": "issue, milestone, label, sprint, epic, comment, attachment, board, time entry, release note",
    "billing": "invoice, customer, refund, subscription, coupon, payout, tax rate, dispute, price, credit note",
    "cloud": "bucket, instance, volume, snapshot, firewall rule, load balancer, DNS record, domain, queue, cluster",
    "chat": "channel, message, reaction, reminder, bookmark, user group, emoji, huddle, poll, webhook",
    "office": "calendar event, contact, spreadsheet, slide deck, folder, mail draft, room booking, form, task, meeting",
}
ACTIONS = {
    "create": ("Create a new {}. Returns the id of the new record.", "add a new {}"),
    "get": ("Fetch the details of one {} by its id.", "details of a {}"),
    "list": ("List every {} in the account, a page at a time.", "listing all {}s"),
    "update": ("Change the fields of an existing {}.", "change my {}"),
    "delete": ("Permanently remove a {} from the account.", "remove the {}"),
    "search": ("Find each {} whose text matches a query.", "find {}s matching some text"),
}
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}, "fields": {"type": "object"}}}


def generate_entries(server):
    for resource in RESOURCES_BY_SERVER[server].split(", "):
        for action, (description, query) in ACTIONS.items():
            yield f"{action}_{resource.lower().replace(' ', '_')}", description.format(resource), query.format(resource)


def build_tool_definitions(server):
    return [{"name": name, "description": text, "inputSchema": SCHEMA} for name, text, _ in generate_entries(server)]


def build_queries():
    """Return (query, expected tool name) pairs."""
    return [
        (query, f"{server}__{name}") for server in RESOURCES_BY_SERVER for name, _, query in generate_entries(server)
    ]
