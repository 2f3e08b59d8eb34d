"""Runs in LangGraph's own environment: a chain of N nodes, stored in SQLite. Prints the run's milliseconds."""

import sys
import time
from itertools import pairwise
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    v: int


if __name__ == "__main__":
    names, graph = [f"n{number}" for number in range(int(sys.argv[1]))], StateGraph(State)
    for name in names:
        graph.add_node(name, lambda state: {"v": state["v"] + 1})
    for source, target in pairwise([START, *names, END]):
        graph.add_edge(source, target)
    with SqliteSaver.from_conn_string(sys.argv[2]) as saver:
        compiled, started = graph.compile(checkpointer=saver), time.perf_counter()
        result = compiled.invoke({"v": 0}, {"configurable": {"thread_id": str(started)}, "recursion_limit": 10_000})
        assert result["v"] == len(names)
        print((time.perf_counter() - started) * 1000)
