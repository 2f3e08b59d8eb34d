"""The built-in tools. The manifest lets a module stay unloaded until one of its tools is wanted."""

TOOLKITS = {
    "read": ("read_file",),
    "write": ("write_file", "replace_in_file"),
    "search": ("search_files", "find_files"),
    "recall": ("smart_context_search", "summarize_code"),
    "browse": ("list_directory", "tree", "file_info"),
    "examine": ("read_json", "diff_files", "count_tokens_estimate"),
    "images": ("view_image",),
    "edit": ("append_to_file", "patch_file"),
    "organize": ("move_file", "delete_file", "create_directory"),
    "outside": ("read_external_file", "import_external_file"),
    "planning": ("update_checklist", "load_skill"),
    "shell": ("run_command", "read_job", "stop_job"),
    "system": ("run_diagnostics", "env_info", "list_processes"),
    "web.search": ("web_search", "web_search_news", "web_search_images"),
    "web.read": ("read_url",),
    "web.download": ("download_url",),
    "web.generate": ("generate_image",),
}
