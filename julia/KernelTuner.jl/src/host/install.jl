# Setting up the Python core for a user who has only Julia.

"Where `install_core` puts the core. Each version of this package has its own."
core_folder(depot::String=first(DEPOT_PATH)) = joinpath(depot, "kerneltuner", "core-$(pkgversion(KernelTuner))")

"""
    KernelTuner.install_core(; extras = [], source)

Install the Python core in an environment of its own in Julia's depot, where later calls find it, and
return that environment's `python`. It takes Python 3.11 or later from PATH, or else has uv or a conda
client fetch one.

`extras` adds backends for kernels in other languages, such as `["cuda"]` or `["opencl"]`. `source` is a
folder, a wheel or a `git+` URL. By default it is the repository that this package came from.
"""
function install_core(; extras=String[], source=own_source())
    folder = core_folder()
    python = joinpath(folder, "bin", "python")
    name = isempty(extras) ? "kernel-tuner-bridge" : "kernel-tuner-bridge[$(join(extras isa AbstractString ? [extras] : extras, ","))]"
    requirement = "$name @ $(ispath(source) ? file_url(abspath(source)) : source)"
    is_new = !isfile(python)
    is_new && create_environment(folder)
    if !succeeds(`$python -m pip install --quiet --disable-pip-version-check $requirement`)
        # An environment without the core would hide one on PATH.
        is_new && rm(folder; recursive=true)
        throw(TuningError("pip could not install $requirement. Its own message stands above."))
    end
    @lock CORE_LOCK CORE[] === nothing || stop_core(CORE[])
    return python
end

succeeds(command::Cmd) = success(pipeline(command; stdout=stderr, stderr))

file_url(path::String) = "file://" * replace(path, "%" => "%25", " " => "%20", "#" => "%23", "@" => "%40", "?" => "%3F")

function create_environment(folder::String)
    check = "import sys, ensurepip; sys.exit(sys.version_info < (3, 11))"
    pythons = filter(python -> Sys.which(python) !== nothing && success(`$python -c $check`), ["python3"; ["python3.$minor" for minor in 14:-1:11]])
    commands = Cmd[
        [`$python -m venv $folder` for python in pythons]
        `uv venv --quiet --seed --python ">=3.11" $folder`
        [`$conda create --quiet --yes --prefix $folder --channel conda-forge "python>=3.11" pip` for conda in ("micromamba", "mamba", "conda")]
    ]
    for command in commands
        Sys.which(command[1]) === nothing && continue
        succeeds(command) && return nothing
        rm(folder; recursive=true, force=true)
    end
    throw(TuningError("The core needs Python 3.11 or later. Put such a python3, uv or conda on PATH, and call install_core() again."))
end

"`Pkg.add` keeps only this package's folder of the repository, but its manifest says where the rest is."
function own_source()
    checkout() === nothing || return checkout()
    for project in filter(isfile, Base.load_path())
        manifest = Base.project_file_manifest_path(project)
        manifest === nothing && continue
        for entry in get(get(TOML.parsefile(manifest), "deps", Content()), "KernelTuner", [])
            haskey(entry, "repo-url") && return git_source(entry["repo-url"], get(entry, "repo-rev", ""), dirname(manifest))
        end
    end
    throw(TuningError("This package did not come from a git repository, so say where the core is: install_core(source = path_or_url)."))
end

"pip's spelling of a repository that git knows as a URL, as `user@host:path`, or as a path from `folder`."
function git_source(repository::String, revision::String, folder::String)
    over_ssh = match(r"^([^/]+@[^/:]+):(.*)$", repository)
    url = occursin("://", repository) ? repository :
          over_ssh !== nothing ? "ssh://$(over_ssh[1])/$(over_ssh[2])" : file_url(abspath(folder, repository))
    # The pip that comes with Python 3.11 refuses such a URL without a host.
    return "git+" * replace(url, r"^file:///" => "file://localhost/") * (isempty(revision) ? "" : "@$revision")
end
