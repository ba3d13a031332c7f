import math
import random

import pytest
import torch
from cloud_support import assert_equal, batch_of
from support import raises_fault

from fastsparse import periodic_radius_adj, periodic_radius_graph

T = torch.tensor


def skewed_cell():
    return (3 * torch.eye(3) + torch.rand(3, 3) * 2 - 1).double()


def listed(edge_index, shifts):
    """Rows of a centre, its neighbour and the shift."""
    return torch.cat([edge_index.flip(0).T, shifts], 1).tolist()


@pytest.mark.parametrize("seed", range(6))
def test_batches_equal_ase(device, seed):
    neighborlist = pytest.importorskip("ase.neighborlist")
    draw = random.Random(seed)
    torch.manual_seed(seed)
    sizes, r, loop = draw.sample([0, 1, 5, 12], 3), draw.choice([1.5, 5.0]), seed % 2 == 1
    cells, pbc = torch.stack([skewed_cell() for _ in sizes]), torch.rand(3, 3) < 0.7
    batch = batch_of(sizes)
    pos = 4 * torch.randn(len(batch), 3, dtype=torch.float64)  # mostly outside the cell
    expected = []
    for example in batch.unique():
        atoms = (batch == example).nonzero()[:, 0].numpy()
        arrays = (each.numpy() for each in (pbc[example], cells[example], pos[atoms]))
        found = neighborlist.primitive_neighbor_list("ijS", *arrays, r, self_interaction=loop)
        expected += [[atoms[i], atoms[j], *shift] for i, j, shift in zip(*found, strict=True)]
    pos, cells, batch, pbc = (each.to(device) for each in (pos, cells, batch, pbc))
    assert listed(*periodic_radius_graph(pos, r, cells, batch, pbc, loop)) == sorted(expected)


def test_a_large_cell_equals_ase():
    neighborlist = pytest.importorskip("ase.neighborlist")
    cell = 5 * skewed_cell()
    pos = torch.rand(600, 3, dtype=torch.float64) @ cell
    i, j, shifts = neighborlist.primitive_neighbor_list(
        "ijS", [True] * 3, cell.numpy(), pos.numpy(), 2.5
    )
    expected = listed(torch.stack([T(j), T(i)]), T(shifts))
    assert listed(*periodic_radius_graph(pos, 2.5, cell)) == sorted(expected)


SHEARS = {
    "chain": [[1, 0, 0], [20, 1, 0], [0, 20, 1]],
    "longest first": [[1, -700, 300], [0, 1, 0], [0, 0, -1]],
    "all long": [[13, 8, 0], [8, 5, 0], [21, 12, 1]],
}


@pytest.mark.parametrize("shear", SHEARS.values(), ids=SHEARS)
@pytest.mark.parametrize("r", [1.3, 7.1])
def test_a_sheared_cell_gives_its_own_shifts_in_order(device, shear, r):
    shear, cell = T(shear).double(), skewed_cell()
    pos = (3 * torch.rand(7, 3).double() - 1) @ cell
    steps = torch.arange(-9, 10).double()
    shifts = torch.cartesian_prod(steps, steps, steps)
    lengths = ((pos - pos[:, None])[:, :, None] + shifts @ cell).norm(dim=3)
    i, j, shift = ((lengths > 0) & (lengths < r)).nonzero().T
    assert shifts[shift].abs().max() < 9
    assert round(abs(shear.det().item())) == 1
    expected = listed(torch.stack([j, i]), (shifts[shift] @ shear.inverse()).round().long())
    graph = periodic_radius_graph(pos.to(device), r, (shear @ cell).to(device))
    assert listed(*graph) == sorted(expected)


def test_a_sheared_slab_is_reduced_within_its_plane(device):
    """Unreduced, its atoms would have over 2^30 images."""
    pos = torch.rand(3000, 3, dtype=torch.float64, device=device) * T([1, 1, 900], device=device)
    cell = T([[1, 0, 0], [400_000, 1, 0], [1, 1, 0]], device=device)
    edges, shifts = periodic_radius_graph(pos, 0.8, cell, pbc=[True, True, False])
    square = periodic_radius_graph(pos, 0.8, torch.eye(3, device=device), pbc=[True, True, False])
    in_square = (shifts.double() @ cell.double()).long()
    assert sorted(listed(edges, in_square)) == listed(*square)


def test_a_shift_too_long_for_a_sheared_cell_is_refused(device):
    pos, cell = T([[0.0, 1e6]], device=device), T([[1.0, 0], [1e4, 1]], device=device)
    with raises_fault(ValueError, "too far for a shift"):
        periodic_radius_graph(pos, 1.5, cell)


LATTICES = [
    [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    [[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]],
    [[-0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0.5, 0.5, -0.5]],
    [[1, 0, 0], [-0.5, 0.75**0.5, 0], [0, 0, 1.633]],
    [[1, 0.1, 0.2], [0.3, 0.9, 0], [-0.2, 0.1, 1.1]],
]


def crystal(draw, dtype):
    """Atoms on special positions, each up to `spread` cells from a distant one; and that spread."""
    cell = draw.uniform(2, 6) * T(draw.choice(LATTICES), dtype=torch.float64)
    if draw.random() < 0.5:
        cell = cell @ torch.linalg.qr(torch.randn(3, 3, dtype=torch.float64)).Q
    parts, spread = draw.choice([2, 3, 4]), draw.choice([0, 2])
    sites = torch.randint(parts, (draw.randint(1, 4), 3)).unique(dim=0).double() / parts
    sites += torch.randint(-spread, spread + 1, sites.shape) + draw.choice([0, 0.137, -300.4])
    return (sites @ cell).to(dtype), cell.to(dtype), spread


def assert_symmetric(edge_index, shifts):
    assert listed(edge_index, shifts) == sorted(listed(edge_index.flip(0), -shifts))


def check_a_shell_at_the_cutoff(draw, dtype, device):
    pos, cell, spread = crystal(draw, dtype)
    steps = torch.arange(-3 - 2 * spread, 4 + 2 * spread)
    shifts = torch.cartesian_prod(steps, steps, steps)
    gaps = pos.double() - pos.double()[:, None]
    lengths = (gaps[:, :, None] + shifts.double() @ cell.double()).norm(dim=3)
    r = draw.choice(lengths[(lengths > 0) & (lengths < 1.5 * cell[0].norm())].tolist())

    def nearer_than(limit):
        i, j, shift = ((lengths > 0) & (lengths < limit)).nonzero().T
        return set(map(tuple, listed(torch.stack([j, i]), shifts[shift])))

    pos, cell = pos.to(device), cell.to(device)
    graph = periodic_radius_graph(pos, r, cell)
    assert_symmetric(*graph)
    assert nearer_than(r - 1e-13) <= set(map(tuple, listed(*graph))) <= nearer_than(r + 1e-13)
    # A pair beyond the cutoff takes no place under a cap.
    cap = int(graph[0][1].bincount(minlength=1).max())
    assert listed(*periodic_radius_graph(pos, r, cell, max_num_neighbors=cap)) == listed(*graph)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_shell_at_the_cutoff_leaves_a_graph_symmetric(device, dtype):
    draw = random.Random(0)
    for _ in range(60):
        check_a_shell_at_the_cutoff(draw, dtype, device)


def test_large_crystals_in_a_batch_are_symmetric(device):
    """Their images are enough for a tree."""
    steps, r = torch.arange(10).double(), 3.61 * 2**0.5
    sites = 3.61 * torch.cartesian_prod(steps, steps, steps) + 0.7
    pos, cells = torch.cat([sites, 100 - sites]), 36.1 * torch.eye(3).double().expand(2, 3, 3)
    pos, cells, batch = (each.to(device) for each in (pos, cells, batch_of([1000, 1000])))
    edge_index, shifts = periodic_radius_graph(pos, r, cells, batch)
    assert_symmetric(edge_index, shifts)
    assert 6 * 2000 < len(shifts) < 18 * 2000


@pytest.mark.parametrize("position", [0.0, 1.1, -77.7, 1e7 / 3])
def test_the_cutoff_is_strict_to_the_bit(device, position):
    pos, cell = (T([[each]], dtype=torch.float64, device=device) for each in (position, 3.1))
    assert periodic_radius_graph(pos, 3.1, cell)[1].tolist() == []
    assert periodic_radius_graph(pos, math.nextafter(3.1, 4), cell)[1].tolist() == [[-1], [1]]


def test_the_cap_keeps_the_nearest_images(device):
    pos, cell = torch.rand(4, 3, device=device).double(), skewed_cell().to(device)

    def lengths(cap):
        (j, i), shifts = periodic_radius_graph(pos, 6.0, cell, max_num_neighbors=cap)
        distances = (pos[j] - pos[i] + shifts.double() @ cell).norm(dim=1)
        return torch.stack([distances[i == atom].sort().values[:9] for atom in range(4)]), len(i)

    (capped, count), (nearest, _) = lengths(9), lengths(None)
    assert count == 36
    torch.testing.assert_close(capped, nearest)


def test_forces_and_stress_differentiate():
    def energy(pos, cell):
        (j, i), shifts = periodic_radius_graph(pos, 4.0, cell)
        distances = (pos[j] - pos[i] + shifts.to(cell) @ cell).norm(dim=1)
        return (4 - distances).pow(3).sum()

    pos = 9 * torch.rand(4, 3, dtype=torch.float64)
    assert torch.autograd.gradcheck(energy, (pos.requires_grad_(), skewed_cell().requires_grad_()))


def test_a_slab_needs_no_third_vector_and_equals_a_plane(device):
    pos, cell = torch.rand(6, 3, device=device) * T([3, 3, 0], device=device), torch.zeros(3, 3)
    cell[:2, :2] = T([[2, 0], [1, 2]])
    cell = cell.to(device)
    edges, shifts = periodic_radius_graph(pos, 2.5, cell, pbc=[True, True, False])
    in_plane = periodic_radius_graph(pos[:, :2], 2.5, cell[:2, :2])
    assert not shifts[:, 2].any()
    assert listed(edges, shifts[:, :2]) == listed(*in_plane)


def test_the_matrix_has_an_entry_for_each_image(device):
    pos, cell = torch.rand(5, 3, device=device), skewed_cell().to(device)
    adj, shifts = periodic_radius_adj(pos, 4.0, cell)
    edges, expected = periodic_radius_graph(pos, 4.0, cell, flow="target_to_source")
    assert_equal(torch.stack(adj.coo()[:2]), edges)
    assert_equal(shifts, expected)
    assert periodic_radius_graph(pos[:0], 4.0, cell)[1].shape == (0, 3)


def test_bad_arguments(device):
    pos, cell = torch.rand(2, 3, device=device), torch.eye(3, device=device)
    pair, batch = cell.expand(2, 3, 3), T([0, 2], device=device)
    for arguments, error, message in [
        ((pos, 1.0, cell[[0, 1, 1]]), ValueError, r"cell\[0\] is singular"),
        ((pos, 1.0, cell / 0), ValueError, r"cell\[0\] holds NaN"),
        ((pos + 1e12, 1.0, cell), ValueError, "too far for a shift"),
        ((pos, 1e5, cell), ValueError, "check the units"),
        ((pos, torch.inf, cell), ValueError, "r must be finite"),
        ((pos, 1.0, pair), ValueError, "there are 2 cells"),
        ((pos, 1.0, pair, batch), IndexError, r"batch\[1\] is 2"),
        ((pos, 1.0, cell[:2, :2]), ValueError, r"cell \[2, 2\]"),
        ((pos, 1.0, cell, None, batch), ValueError, "pbc has shape"),
        ((pos, 1.0, pair, batch // 2, torch.ones(3, 2)), ValueError, "pbc has shape"),
    ]:
        with raises_fault(error, message):
            periodic_radius_graph(*arguments)
