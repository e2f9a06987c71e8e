import pytest

from jaxrl_fa.runner.execution import wave


@pytest.fixture
def resumed_from(monkeypatch):
    """The step at which each wave is taken up; 0 for one that starts.

    Starting again gives the same numbers, so only this shows that saved work was used.
    """
    steps, chunks = [], wave.Wave.chunks

    def noting(self):
        steps.append(int(self.table.steps[self.rows].max()))
        return chunks(self)

    monkeypatch.setattr(wave.Wave, "chunks", noting)
    monkeypatch.setattr(wave, "_CHUNK_SECONDS", 0)
    return steps
