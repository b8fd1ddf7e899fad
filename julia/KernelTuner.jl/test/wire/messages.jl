using KernelTuner.Wire: Wire, Bytes, Link, ProtocolError, Tensor, content
using SHA: hmac_sha256

function pair_of_links(folder=nothing)
    queue = PipeBuffer()
    return Link(queue, "secret", folder), Link(queue, "secret", folder)
end

function carried(value; folder=nothing)
    sender, receiver = pair_of_links(folder)
    Wire.send_as_core(sender, "note", content("value" => value))
    return Wire.receive(receiver).content["value"]
end

@testset "signatures" begin
    sign(key) = bytes2hex(Wire.signature(Wire.Signer(key), [Bytes("ab"), Bytes("c")]))
    @test sign("secret") == "55576b64c186898592bd4896041dffa7e9d59da7ae6cba4d786360a2e40c7ead"
    signed = Bytes("\0\0\0\0\0\0\0\x02ab\0\0\0\0\0\0\0\x01c")
    @test sign("k"^100) == bytes2hex(hmac_sha256(Bytes("k"^100), signed))
end

@testset "values keep their types" begin
    for value in Any[nothing, true, -33, typemin(Int64), typemax(UInt64), 0.1, "é"^40, Int32(7), 0.1f0, Float16(2), 1.0f0im]
        @test carried(value) === value
    end
    @test carried("caf\xe9") == "caf\ufffd"
    @test carried(collect(1:200_000)) == 1:200_000
end

@testset "arrays travel as frames or as files" begin
    mktempdir() do folder
        for array in (rand(Float32, 3, 5), rand(Int16, 300, 200), zeros(0, 4), fill(true)), shared in (nothing, folder)
            copy = carried(Tensor(array); folder=shared).array
            @test typeof(copy) == typeof(array) && copy == array
            @test all(iszero, fill!(copy, 0))
        end
        @test isempty(readdir(folder))
    end
end

@testset "what is not the core's next message is never acted on" begin
    sender, receiver = pair_of_links()
    queue = sender.socket
    Wire.send_as_core(sender, "first", content())
    recorded = read(queue)
    write(queue, recorded, recorded)
    Wire.write_frames(queue, [Bytes()])
    forger = Link(queue, "guess", nothing)
    forger.sent = 100
    Wire.send_as_core(forger, "forged", content())
    Wire.send(sender, "echo", content())
    Wire.send_as_core(sender, "second", content())
    @test [Wire.receive(receiver).type for _ in 1:2] == ["first", "second"]

    receiver.session, sender.session = "ours", "theirs"
    Wire.send_as_core(sender, "stray", content())
    @test_throws Wire.Disconnected Wire.receive(receiver)
end

@testset "a bad connection file is named" begin
    mktemp() do path, io
        write(path, "not toml")
        @test occursin(path, message_of(() -> Wire.connect(path), ProtocolError))
    end
end
