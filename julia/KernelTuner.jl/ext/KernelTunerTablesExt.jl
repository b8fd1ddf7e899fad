# A result is itself a table, as in `DataFrame(result)` or `CSV.write(path, result)`.
module KernelTunerTablesExt

using KernelTuner: Result
using Tables: Tables

Tables.istable(::Type{Result}) = true
Tables.rowaccess(::Type{Result}) = true
Tables.rows(result::Result) = Tables.rows(result.table)
Tables.schema(result::Result) = Tables.schema(result.table)

end
