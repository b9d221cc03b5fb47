from translate.cli.countdown import Countdown


def test_time_left_follows_the_rate_since_the_cached_part():
    now = [0]
    countdown = Countdown(lambda: now[0])

    def after(seconds, stage, detail):
        now[0] += seconds
        countdown.note(stage, detail)
        return countdown.done, countdown.total, countdown.remark()

    assert after(50, "check", "90/100") == (90, 100, "")
    assert after(60, "check", "92/100 a.py") == (92, 100, "; about 4 min left")
    assert after(0, "validate", "kernel") == (92, 100, "; about 4 min left")
    assert after(180, "check", "99/100 b.py") == (99, 100, "; about 30 s left")
    assert after(20, "check", "100/100 c.py") == (100, 100, "")
    assert after(0, "link", "") == (0, 0, "")
