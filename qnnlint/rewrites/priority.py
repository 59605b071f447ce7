"""The order in which the search tries rewrites on a refused node. One that is not listed runs only when it is named."""

from qnnlint.rewrites.families import (
    activations,
    arithmetic,
    attention,
    calibrated,
    constants,
    contrib,
    control_flow,
    convolution,
    indexing,
    integer_chips,
    integer_ops,
    linear,
    norms,
    quantised,
    rank,
    recurrent,
    reductions,
    types,
    windows,
)

# A constant, or a plain Reshape, Slice or Transpose, is better than the op in any other form.
_FIRST = (
    constants.fold_constant, constants.fold_empty_result, constants.drop_empty_operands, constants.fold_empty_operands,
    indexing.gather_as_slice, indexing.lower_depth_to_space,
)  # fmt: skip
# These keep the op, in another rank, type or encoding.
_KEEPING = (
    windows.drop_idle_dilation,
    quantised.unsigned_weights, quantised.unsigned_activations, quantised.wrap_in_qdq, quantised.tabulate,
    quantised.dequantise_weights, quantised.fold_quantiser, quantised.lower_quantiser, quantised.unpack_mat_mul,
    quantised.unpack_gather,
    integer_ops.lower_qlinear,
    rank.fold_unary, rank.fold_broadcast, rank.fold_softmax, rank.fold_around_axis, rank.fold_cum_sum,
    rank.fold_transpose, rank.fold_reshape,
    types.cast_in_steps, types.cast_in_narrow_steps, types.widen_to_int32, types.widen_to_float, types.narrow_int64,
    types.widen_to_float32, types.narrow_float64, types.narrow_unsigned, types.integers_as_float,
)  # fmt: skip
# These write it with other ops.
_LOWERING = (
    *activations.LOWERINGS,
    arithmetic.lower_neg, arithmetic.lower_sign, arithmetic.lower_pow, arithmetic.cast_exponent, arithmetic.lower_mod,
    arithmetic.lower_bitwise_not, arithmetic.lower_bitwise, arithmetic.lower_bit_shift,
    reductions.lower_reduction, reductions.lower_reduce_prod, reductions.fold_reduction, reductions.reduce_under_mask,
    reductions.plain_arg_max, reductions.lower_hardmax, reductions.lower_log_softmax, reductions.lower_cum_sum,
    reductions.plain_top_k, reductions.lower_top_k,
    indexing.lower_gather_nd, indexing.lower_gather_elements, indexing.lower_scatter, indexing.lower_trilu,
    indexing.lower_one_hot, indexing.lower_pad, indexing.lower_slice, indexing.lower_split, indexing.lower_tile,
    indexing.lower_reverse_sequence, indexing.lower_compress, indexing.lower_centre_crop_pad, indexing.fold_shape_op,
    linear.lower_gemm, linear.lower_integer_mat_mul, linear.fold_mat_mul, linear.lower_einsum,
    norms.lower_batch_norm, norms.lower_group_norm, norms.lower_layer_norm, norms.lower_mean_variance_norm,
    norms.lower_lp_norm,
    windows.lower_pool, windows.lower_max_pool_indices, windows.lower_global_pool, windows.lower_resize,
    convolution.undilate_kernel, convolution.lower_conv_transpose, convolution.lower_conv,
    contrib.unfuse_conv, contrib.unfuse_gemm, contrib.unfuse_mat_mul, contrib.unfuse_gelu, contrib.unfuse_skip_norm,
    contrib.unfuse_embedding,
    attention.lower_attention, attention.unfuse_attention, attention.lower_rotary_embedding,
    recurrent.unroll_recurrence,
    control_flow.flatten_if, control_flow.unroll_loop,
)  # fmt: skip
_LAST = (quantised.run_in_float, integer_chips.quantise_lowering)

# Each rewrite, with whether what it makes may need further rewrites. The least change comes first.
_LEAST = (
    *((rewrite, True) for rewrite in _FIRST),
    *((rewrite, False) for rewrite in _KEEPING),
)
ATTEMPTS = (*_LEAST, *((rewrite, True) for rewrite in (*_LOWERING, *_KEEPING, *_LAST)))
ATTEMPTS_WITHOUT_FLOAT = (
    *_LEAST,
    *((rewrite, False) for rewrite in (integer_chips.quantise_lowering, *calibrated.FINELY)),
    *((rewrite, True) for rewrite in (integer_chips.blend, *_LOWERING, *_KEEPING)),
    (calibrated.COARSELY, False),
)
