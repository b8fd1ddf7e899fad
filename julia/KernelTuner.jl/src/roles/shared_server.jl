# A `ktune-bridge` that is already running, named by its connection file in KTUNE_BRIDGE.

const RESUME_SECONDS = 60.0

struct SharedServer
    file::String
    link::Link
end

const SERVER = Ref{Union{Nothing,SharedServer}}(nothing)

"The shared server if one is named, or else this process's own core. Only a closed link has no resumption."
function current_core()
    file = get(ENV, "KTUNE_BRIDGE", "")
    isempty(file) && return start_core()
    server = SERVER[]
    server !== nothing && server.file == file && server.link.resumption !== nothing && return server
    return SERVER[] = SharedServer(file, join_server(file))
end

function join_server(file::String)
    advice = "Set KTUNE_BRIDGE to the path that a running ktune-bridge has printed, or unset it."
    isfile(file) || throw(TuningError("The connection file $file does not exist. $advice"))
    try
        return Wire.connect(file; resume_within=RESUME_SECONDS)
    catch error
        error isa Union{Wire.Disconnected,Wire.ProtocolError,Base.IOError,SystemError} || rethrow()
        cause = error isa Wire.Disconnected ? "it does not answer to this key" : explain(error)
        throw(TuningError("The server of $file cannot be joined: $cause. $advice"))
    end
end

function converse(server::SharedServer, run::Run, type::String, fields::Content)
    link = server.link
    link.folder === nothing && leave_paths_behind!(fields)
    request = 0
    isinteractive() || Base.exit_on_sigint(false)
    try
        request = Wire.send(link, type, fields)
        return outcome(run, serve_until(link, run, request))
    catch error
        error isa InterruptException && cancel(link, request)
        error isa Union{Wire.Disconnected,Wire.ProtocolError} || rethrow()
        close(link)
        error isa Wire.Disconnected || rethrow()
        throw(TuningError("The server of $(server.file) has gone, or has ended this session. The next call joins it anew."))
    finally
        isinteractive() || Base.exit_on_sigint(true)
    end
end

"A server that does not share this machine's folders cannot read its files."
function leave_paths_behind!(fields::Content)
    delete!(fields, "directory")
    source = get(fields, "source", nothing)
    if source isa String && !occursin('\n', source)
        fields["source"] = kernel_from(fields["name"], source).text * "\n"
    end
    return nothing
end

"The server has other clients, so only this request ends."
function cancel(link::Link, request::Int)
    deadline = Timer(_ -> close(link), PATIENCE_SECONDS)
    try
        Wire.send(link, "cancel", Content())
        while (message = Wire.receive(link)).reply_to != request
            pass_on(message)
        end
    catch error
        error isa Union{Wire.Disconnected,Wire.ProtocolError} || rethrow()
        close(link)
    finally
        close(deadline)
    end
end

"A run that lends no device. It still knows the caller's values and functions."
run_without_device(parameters::Vector{Parameter}=Parameter[]) = Run(Device(Platform(nothing, true, false), false), parameters, false)

"One request that stands alone. Relative paths in it start at the working directory."
function consult(type::String, fields::Content, run::Run=run_without_device())
    fields["directory"] = pwd()
    return @lock CORE_LOCK converse(current_core(), run, type, fields)::Content
end
