"""The functions that a query may use where the database cannot be asked what a function does.

Only those that compute a value from their arguments are allowed. A warehouse has many others,
which bill for a model, fetch a secret or read a file, and sqlglot knows some of those too.
"""

from sqlglot import exp

# sqlglot gives each dialect's spelling of a function one class, and these are the classes.
_KNOWN = """
    Abs Acos Acosh AddMonths And AnyValue ApproxDistinct ApproxQuantile ApproxQuantiles ApproxTopK
    ArgMax ArgMin Array ArrayAgg ArrayConcat ArrayContains ArrayDistinct ArraySize ArraySlice
    ArraySort ArrayToString Ascii Asin Asinh Atan Atan2 Atanh Avg BitLength BitwiseAndAgg
    BitwiseCount BitwiseOrAgg ByteLength Case Cast Cbrt Ceil Chr Coalesce Collate Concat ConcatWs
    Contains Convert ConvertTimezone Corr Cos Cosh Cot Count CountIf CovarPop CovarSamp CumeDist
    CurrentDate CurrentDatetime CurrentTime CurrentTimestamp Date DateAdd DateBin DateDiff
    DateFromParts DateStrToDate DateSub DateTrunc Datetime DatetimeAdd DatetimeDiff DatetimeSub
    DatetimeTrunc Day DayOfMonth DayOfWeek DayOfWeekIso DayOfYear Dayname DecodeCase Degrees
    DenseRank Elt EndsWith EqualNull Exists Exp Explode Extract FindInSet First FirstValue Floor
    Format FromTimeZone GenerateDateArray GenerateSeries Greatest GroupConcat Grouping GroupingId
    Hex Hour If Initcap IsInf IsNan JSONArray JSONArrayAgg JSONExtract JSONExtractArray
    JSONExtractScalar JSONKeys JSONObject JSONObjectAgg JSONType JSONValue Kurtosis Lag Last
    LastDay LastValue Lead Least Left Length Levenshtein Ln Localtime Localtimestamp Log LogicalAnd
    LogicalOr Lower LowerHex MD5 MD5Digest Max Median Min Minute Mode Month Monthname MonthsBetween
    NextDay NthValue Ntile Nullif NumberToStr Nvl2 Or Pad ParseDatetime ParseJSON ParseTime
    PercentRank PercentileCont PercentileDisc Pi Pow Quantile Quarter Radians Rand Rank RegexpCount
    RegexpExtract RegexpExtractAll RegexpILike RegexpInstr RegexpLike RegexpReplace RegexpSplit
    RegexpSubstr RegrIntercept RegrR2 RegrSlope Repeat Replace Reverse Right Round RowNumber SHA
    SHA2 SafeDivide SafeFunc Second Sign Sin Sinh Skewness SortArray Soundex Space Split SplitPart
    Sqrt StartsWith Stddev StddevPop StddevSamp StrPosition StrToDate StrToTime StrToUnix String
    Struct Stuff Substring SubstringIndex Sum Tan Tanh Time TimeAdd TimeDiff TimeFromParts
    TimeStrToTime TimeSub TimeToStr TimeToUnix TimeTrunc Timestamp TimestampAdd TimestampDiff
    TimestampFromParts TimestampSub TimestampTrunc ToBoolean ToChar ToDays ToDouble ToNumber
    Translate Trim Trunc TryCast TsOrDsAdd TsOrDsDiff TsOrDsToDate TsOrDsToDatetime TsOrDsToTime
    TsOrDsToTimestamp Unhex Unicode UnixDate UnixSeconds UnixToStr UnixToTime Unnest Upper UtcDate
    UtcTime UtcTimestamp Variance VariancePop Week WeekOfYear WeekStart WidthBucket Xor Year
    YearOfWeek
"""
# These are the names of functions for which sqlglot has no class in some dialect.
_UNKNOWN = """
    adddate addtime choose conv crc32 curdate curtime datalength datediff_big datename dayname
    field from_days from_unixtime getutcdate isdate isnull isnumeric json_contains json_length
    json_unquote json_valid json_value makedate maketime microsecond mid mod monthname now nvl
    patindex period_add period_diff ratio_to_report sec_to_time std stdev stdevp strcmp subdate
    subtime sysdate sysutcdatetime time_format time_to_sec timediff timestampadd to_seconds
    truncate unix_timestamp var var_pop var_samp varp weekday yearweek
"""
_ALLOWED_CLASSES, _ALLOWED_NAMES = set(_KNOWN.split()), set(_UNKNOWN.split())


def not_computing(query: exp.Query) -> set[str]:
    """The names of the query's functions that are not known to compute a value and no more."""
    refused = set()
    for call in query.find_all(exp.Func):
        is_unknown = isinstance(call, exp.Anonymous | exp.AnonymousAggFunc)
        name = (call.name if is_unknown else call.sql_name()).lower()
        is_allowed = (
            name in _ALLOWED_NAMES if is_unknown else type(call).__name__ in _ALLOWED_CLASSES
        )
        # A function in a schema is somebody's own, whatever it is called.
        parent = call.parent
        is_qualified = (isinstance(parent, exp.Dot) and call.arg_key == "expression") or (
            isinstance(parent, exp.Table) and parent.db
        )
        if is_qualified or not is_allowed:
            refused.add(name)
    return refused
