"""The operators that `infer` knows, grouped by what they do to a tensor's axes."""


def names(text: str) -> frozenset[str]:
    """The operators in a list that is parted by spaces."""
    return frozenset(text.split())


# Each result comes from the element at the same place in the first input. Any further inputs are
# settings, or hold one number for each channel.
POINTWISE = names("""
    Abs Acos Acosh Affine Asin Asinh Atan Atanh BatchNormalization BitwiseNot Cast CastLike Ceil
    Celu Clip Cos Cosh DequantizeLinear Dropout Elu Erf Exp Expm1 Floor Gelu HardSigmoid HardSwish
    Identity ImageScaler IsInf IsNaN LeakyRelu Log Log1p LRN Mish Neg Not ParametricSoftplus
    QuantizeLinear Reciprocal Relu Round Scale ScaledTanh Selu Shrink Sigmoid Sign Sin Sinh Softplus
    Softsign Sqrt Swish Tan Tanh ThresholdedRelu com.microsoft.BiasGelu
    com.microsoft.DequantizeLinear com.microsoft.FastGelu com.microsoft.Gelu
    com.microsoft.QLinearLeakyRelu com.microsoft.QLinearSigmoid com.microsoft.QuantizeLinear
    com.microsoft.QuickGelu
""")
# The same, from the elements at that place in all inputs.
BROADCASTING = names("""
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor com.microsoft.QLinearAdd
    com.microsoft.QLinearMul
""")
# These keep the shape, and use statistics of the whole picture, or chance.
WHOLE_PICTURE = names("""
    Bernoulli DynamicQuantizeLinear GroupNormalization InstanceNormalization
    MeanVarianceNormalization RandomNormalLike RandomUniformLike
""")
# These keep the shape, and mix the elements along an axis.
AXIS_NORMS = names("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
AXIS_SUMS = names("CumSum LogSoftmax LpNormalization Softmax")

CONVOLUTIONS = names("Conv ConvInteger QLinearConv com.microsoft.FusedConv")
POOLS = names("AveragePool LpPool MaxPool")
GLOBAL_POOLS = names("GlobalAveragePool GlobalLpPool GlobalMaxPool")
# A sum grows with the number of its terms, and a mean or an extreme does not.
REDUCING_SUMS = names(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceProd ReduceSum ReduceSumSquare"
)
REDUCTIONS = REDUCING_SUMS | names("ArgMax ArgMin ReduceMax ReduceMean ReduceMin")
PRODUCTS = names("MatMul MatMulInteger")

CUTS = names("Crop Pad Slice")
RESIZES = names("Resize Upsample")
SHUFFLES = names("DepthToSpace SpaceToDepth")
RESHAPES = names("Flatten Reshape Squeeze Unsqueeze")
# Each result is one of the first input's values, at most in another type.
MOVES = (
    RESHAPES
    | SHUFFLES
    | names("Cast CastLike Crop Expand Gather Identity Slice Split Tile Transpose")
)
