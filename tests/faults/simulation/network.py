"""One direction of one link. It is worse than TCP, since it also repeats and reorders."""


class Wire:
    def __init__(self, world, name, deliver):
        self._world, self._name, self._deliver = world, name, deliver
        self.cut_until = 0.0  # what is sent until then is lost
        self.stalled_until = 0.0  # what is sent until then arrives late, in order
        self.stray_until = 0.0  # what is sent until then may well be overtaken
        self._free_at = 0.0

    @property
    def is_cut(self):
        return self._world.time.now < self.cut_until

    def send(self, message):
        world = self._world
        time, rng, weather = world.time, world.rng, world.weather
        if self.is_cut or world.happens("message dropped", weather.dropping):
            time.note(self._name, "loses", message)
            return
        if world.happens("message repeated", weather.repeating):
            time.after(rng.expovariate(0.3), self._arrive, message)
        if world.happens(
            "message overtaken", 0.5 if time.now < self.stray_until else weather.straying
        ):
            time.after(rng.expovariate(rng.choice((0.1, 1, 10))), self._arrive, message)
            return
        due = max(time.now, self.stalled_until) + weather.latency * rng.random()
        self._free_at = max(self._free_at, due)
        time.at(self._free_at, self._arrive, message)

    def _arrive(self, message):
        self._world.time.note(self._name, message)
        self._deliver(message)
