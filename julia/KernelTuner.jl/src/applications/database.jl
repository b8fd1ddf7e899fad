# Remembered results. SQLite is left to the core.

"A path, `true` for the user's own database, or `false` for none."
function database_of(options::Content)
    database = get(options, "database", true)
    database isa Bool && return database
    database isa AbstractString && return expanduser(String(database))
    throw(ProblemError("database is $(label(database)). Give a path, true for the user's own, or false for none."))
end

is_exported(database) = database isa String && endswith(lowercase(database), ".toml")
path_of(database) = database isa String ? database : nothing

"The remembered configuration or `nothing`, and the trials of near entries, which only a search needs."
function look_up(site::Site, key::Content)
    database = database_of(site.options)
    database === false && return nothing, Any[]
    if is_exported(database)
        entry = exported_entry(database, key)
        entry === nothing && site.mode === :never && return nothing, Any[]
        entry === nothing || return remembered(site, entry, database), Any[]
    end
    reply = consult("look_up", content("key" => key, "database" => path_of(database)))
    reply["entry"] === nothing || return remembered(site, reply["entry"], something(path_of(database), "The database")), Any[]
    return nothing, Any[entry["trials"] for entry in reply["near"] if !isempty(entry["trials"])]
end

"An entry's configuration in the space's own values. It may have been edited by hand."
function remembered(site::Site, entry::Content, origin::String)
    stored, names = entry["configuration"]::Content, parameter_names(site.run)
    refuse() = throw(ProblemError("$origin gives $(site.name) the configuration $(assignments(keys(stored), values(stored))), " *
                                  "which is not in its space. Correct or remove that entry."))
    issetequal(keys(stored), names) || refuse()
    found = Any[]
    for parameter in site.run.parameters
        value = stored[parameter.name]
        at = findfirst(isequal(value), parameter.plain)
        at === nothing && (at = findfirst(plain -> spelled(plain) == spelled(value), parameter.plain))
        push!(found, at === nothing ? refuse() : parameter.values[at])
    end
    configuration = named_tuple(names, found)
    return is_allowed(site, configuration) ? configuration : refuse()
end

"`records` are as the core gave them."
function remember(site::Site, key::Content, @nospecialize(winner::NamedTuple), time::Float64, records::Vector{Any})
    database = database_of(site.options)
    (database === false || is_exported(database)) && return nothing
    consult("remember", content("key" => key, "name" => site.name, "configuration" => configuration(site.run, winner),
        "value" => time, "results" => records, "database" => path_of(database)))
    return nothing
end

"""
    KernelTuner.export_database(path; database)

Write every remembered result to a TOML file that can ship with an application. `database` is the
SQLite file to read, by default the user's own. With `database = path`, `@autotune` reads the TOML file
without Python.
"""
function export_database(path::AbstractString; database::Union{Nothing,AbstractString}=nothing)
    consult("export", content("path" => String(path), "database" => plain_data(database)))
    return path
end
