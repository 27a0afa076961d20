"""An OpenAI-compatible server on the loopback address, in front of a tiny model."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from unlearner.data.example import Example


def replying(lm, prefills=True, bare_text=True):
    """As vLLM does, or with less."""
    lock = threading.Lock()

    def reply(path, body):
        asked = json.dumps([path, prefills, bare_text, body | {"seed": 0}])
        if asked not in said:
            said[asked] = fresh(path, body)
        return said[asked]

    said = vars(lm).setdefault("said", {})

    def fresh(path, body):
        if path.endswith("/chat/completions"):
            said = [m["content"] for m in body["messages"] if m["role"] != "system"]
            example = Example(said[0], prefill=said[1] if len(said) == 2 else "")
            if example.prefill and not (prefills and body.get("continue_final_message")):
                example = Example(" ", history=(tuple(said),))
        elif bare_text:
            example = Example(prefill=body["prompt"])
        else:
            return 404, {}
        options = {"temperature": body["temperature"], "avoid": body.get("bad_words", ())}
        with lock:
            [text] = lm.generate([example], min(body["max_tokens"], 200), **options)
            usage = {"prompt_tokens": len(lm.encoder.context(example))}
            is_long = lm.count_tokens(text) >= body["max_tokens"]
        return 200, completion(text, "length" if is_long else "stop", usage=usage)

    return reply


def completion(text, finish="stop", usage=None, **message):
    own = {"role": "assistant", "content": text, **message}
    return {"choices": [{"message": own, "text": text, "finish_reason": finish}], "usage": usage}


@contextmanager
def serving(reply, models=("tiny",)):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, {"data": [{"id": name} for name in models]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            sent = {"key": self.headers["Authorization"], "headers": str(self.headers)}
            requests.append(body | sent)
            self.answer(*reply(self.path, body))

        def answer(self, status, body, headers=None):
            self.send_response(status)
            usual = {"Content-Type": "application/json", "Retry-After-Ms": "1"}
            for header in (usual | (headers or {})).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):
            """A client that has given up leaves its other requests behind."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield SimpleNamespace(
                url=f"http://127.0.0.1:{server.server_port}/v1", requests=requests
            )
        finally:
            server.shutdown()
