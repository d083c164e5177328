import pytest

from toolkit.datasets.people.population import Population
from toolkit.training.parser_samples import write_samples


@pytest.fixture(scope="session")
def population(shared_data):
    return Population(shared_data, held_out=False)


@pytest.fixture(scope="session")
def held_out_samples(shared_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("samples")
    write_samples(shared_data, directory, 48, held_out=True)
    return directory
