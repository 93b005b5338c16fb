"""Enqueues jobs and waits for their results. Start the worker first; see app.py."""

from collections import Counter

from app import count_words, send_report

LINES = ["the quick brown fox", "jumps over the lazy dog", "and the dog sleeps"]

total: Counter[str] = Counter()
for job in count_words.delay_many((line,) for line in LINES):
    total.update(job.get(timeout=30))
[(word, times)] = total.most_common(1)
print(f"The commonest word is {word!r}: {times} times.")
print(send_report.delay("editor@example.com", word).get(timeout=30))
