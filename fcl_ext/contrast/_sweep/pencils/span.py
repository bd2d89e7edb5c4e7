"""Pencils in an orthonormal basis of the rows, for tables with clearly fewer rows than columns."""

import numpy as np
from numpy.typing import NDArray

from fcl_ext.contrast._sweep.columns import Columns
from fcl_ext.contrast._sweep.moments import check_finite
from fcl_ext.contrast._sweep.pencils.base import ClusterContrasts, Pencil, SetContrast
from fcl_ext.contrast._sweep.pencils.formed import FormedPencil
from fcl_ext.contrast._sweep.plan import Plan
from fcl_ext.contrast._sweep.products import product, rough_span, row_basis
from fcl_ext.contrast._sweep.rows import GroupedRows


def of_sets(rows: GroupedRows, plan: Plan) -> SetContrast:
    values, groups = _gather(rows, plan)
    return _contrast(values[groups == 0], values[groups == 1], plan)


def of_clusters(rows: GroupedRows, plan: Plan) -> ClusterContrasts:
    values, groups = _gather(rows, plan)
    columns, centred = _centre(values, plan)
    members = [groups == cluster for cluster in range(rows.groups - 1)]
    means = np.stack([_centre(values[each], plan)[0].mean for each in members])
    pencils: list[Pencil]
    if plan.scaling == "separate":
        pencils = [_contrast(values, values[~each], plan).pencil for each in members]
    else:
        standardised = _standardise(centred, columns.scale, columns.varies, plan)
        basis, coordinates = _span(standardised, plan)
        target = _coordinate_covariance(coordinates, plan)
        rests = (_coordinate_covariance(coordinates[~each], plan) for each in members)
        pencils = [FormedPencil(target, rest, columns.varies, basis) for rest in rests]
    return ClusterContrasts(columns, np.array([each.sum() for each in members]), means, pencils)


def _contrast(target: NDArray, background: NDArray, plan: Plan) -> SetContrast:
    (columns, target), (own, background) = _centre(target, plan), _centre(background, plan)
    own = own.beside(columns, plan)
    values = np.concatenate(
        [
            _standardise(target, columns.scale, columns.varies, plan),
            _standardise(background, own.scale, columns.varies, plan),
        ]
    )
    basis, coordinates = _span(values, plan)
    pencil = FormedPencil(
        _coordinate_covariance(coordinates[: len(target)], plan),
        _coordinate_covariance(coordinates[len(target) :], plan),
        columns.varies,
        basis,
    )
    return SetContrast(columns, own, pencil)


def _gather(rows: GroupedRows, plan: Plan) -> tuple[NDArray, NDArray]:
    """All ranks' rows and their groups: fewer numbers than one covariance matrix."""
    with rows.ranks.failing_together():
        own = [
            (chunk.cpu().numpy(), groups.numpy()) for chunk, groups in rows.chunks(plan.precision)
        ]
    chunks = [chunk for share in rows.ranks.gather(own) for chunk in share]
    values, groups = map(np.concatenate, zip(*chunks, strict=True))
    return values, groups


@np.errstate(invalid="ignore", over="ignore")
def _centre(values: NDArray, plan: Plan) -> tuple[Columns, NDArray]:
    # Measured from the first row, a constant column is exactly zero.
    origin = values[:1].sum(axis=0, dtype=np.float64)
    centred = values - origin
    shift = centred.sum(axis=0) / max(len(values), 1)
    centred -= shift
    squares = np.einsum("ij,ij->j", centred, centred)
    check_finite(squares[None])
    return Columns.of(origin + shift, squares / max(len(values), 1), plan), centred


def _standardise(centred: NDArray, scale: NDArray, keep: NDArray, plan: Plan) -> NDArray:
    values = np.divide(centred, scale, out=np.empty(centred.shape, plan.numpy_type))
    return values if keep.all() else values.compress(keep, axis=1)


def _span(values: NDArray, plan: Plan) -> tuple[NDArray | None, NDArray]:
    """A basis for the rows, unless constant columns have left too few to gain, and coordinates."""
    # Outside the span every eigenvalue is 0, which outranks a negative one inside. So the basis has
    # a further direction for each component.
    if len(values) + plan.components >= values.shape[1]:
        return None, values
    if plan.is_rough and (rough := rough_span(values, plan.device)):
        return rough
    basis = row_basis(values, plan.components, plan.device)
    return basis, product(values, basis, plan.device)


def _coordinate_covariance(coordinates: NDArray, plan: Plan) -> NDArray:
    count = len(coordinates)
    centred = coordinates - coordinates.sum(axis=0) / max(count, 1)
    return product(centred.T, centred.T, plan.device) / max(count - 1, 1)
