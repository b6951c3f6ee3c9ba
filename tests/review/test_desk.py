"""What the desk remembers, with a list in place of Kafka."""

import numpy as np

from perceptide.model.examples import Examples
from perceptide.model.model import Model
from perceptide.review import desk as desks
from perceptide.review.desk import Desk, Post
from perceptide.settings import MIN_MEMORY, ModelSettings


def example(number, label=None):
    examples = Examples.of([f"post {number}"], [label])
    examples.keys = np.array([number + 1])
    return examples


class Posts:
    def __init__(self):
        self.model, self.posts, self.sent = Model(ModelSettings(memory=MIN_MEMORY)), [], []

    def arrive(self, number):
        self.posts = [Post(f"0:{number}", str(number), example(number)), *self.posts[:20]]

    def recent(self):
        return self.posts

    def send(self, post, label, labeller, is_random):
        self.sent.append(label)


def test_a_busy_stream_pushes_no_labelled_post_out_of_the_score_or_out_of_reach(monkeypatch):
    monkeypatch.setattr(desks, "_REMEMBERED", 12)
    desk = Desk(posts := Posts())
    for number in range(50):
        posts.arrive(number)
        desk.state()
        if number in (0, 49):
            desk.label(f"0:{number}", "good", "ann")
    assert desk.state()["given"] == 2
    desk.undo("0:0", "ann")
    assert posts.sent == ["good", "good", None]


def test_an_undo_restores_a_label_that_came_after_the_post_was_shown():
    desk = Desk(posts := Posts())
    posts.arrive(0)
    desk.state()
    posts.model.learn(example(0, "bad"))
    for _ in range(2):
        desk.label("0:0", "good", "ann")
        posts.model.learn(example(0, "good"))
        desk.undo("0:0", "ann")
    assert posts.sent == ["good", "bad"] * 2
