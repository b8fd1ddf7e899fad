# Whatever arrives, decoding gives a value, a ProtocolError or Disconnected. KTUNE_FUZZ multiplies the rounds.
using KernelTuner.Wire: Wire, Bytes, Content, Link, ProtocolError, content, tagged
using Random: Xoshiro

const ROUNDS = 3000 * parse(Int, get(ENV, "KTUNE_FUZZ", "1"))
const FOLDER = mktempdir()

array(fields::Pair...) = tagged("array", "dtype" => "uint8", "shape" => Any[4], "order" => "F", "frame" => 0, fields...)
header() = content("version" => 1, "type" => "hold", "id" => 1, "session" => "s", "reply_to" => 1, "from" => "core")
sample() = content(
    "list" => Any[1, -200, 1.5, "text", nothing, true, Bytes("ab")],
    "array" => array(),
    "struct" => array("dtype" => Any[Any["x", "int16", Any[]], Any["y", "uint8", Any[2]]], "shape" => Any[1]),
    "scalar" => tagged("scalar", "dtype" => "int32", "data" => Bytes("abcd")),
    "buffer" => tagged("buffer", "id" => 1),
    "host" => tagged("host", "index" => 1, "label" => "x", "shape" => Any[2], "dtype" => "", "payload" => array()),
)

"Signed as the core would, since a forgery is dropped before it is decoded."
function on_the_wire(frames::Vector{Bytes})
    io = IOBuffer()
    Wire.write_frames(io, pushfirst!(copy(frames), Wire.signature(Wire.Signer("key"), frames)))
    return take!(io)
end

message(fields, head=header()) = on_the_wire([Wire.pack(head), Wire.pack(fields), Bytes("abcd")])
received(bytes::Bytes) = Wire.receive(Link(IOBuffer(bytes), "key", FOLDER))

"The kinds of ending that the rounds had."
function endings(make)
    random, found = Xoshiro(1), Set{Any}()
    for _ in 1:ROUNDS
        bytes = make(random)
        try
            push!(found, typeof(received(bytes)))
        catch error
            typeof(error) in found || error isa Union{ProtocolError,Wire.Disconnected} || @error "Found" error bytes2hex(bytes)
            push!(found, typeof(error))
        end
    end
    return found
end

function damaged(random, bytes::Bytes)
    for _ in 1:rand(random, 1:3)
        at, kind = rand(random, eachindex(bytes)), rand(random, 1:10)
        kind <= 7 ? bytes[at] = rand(random, UInt8) : kind == 8 ? insert!(bytes, at, rand(random, UInt8)) :
        kind == 9 && at > 1 ? deleteat!(bytes, at) : resize!(bytes, at)
    end
    return bytes
end

const ODD = Any[nothing, true, -1, 0, 2, 1 << 40, typemax(Int64), typemax(UInt64), NaN, "", "x", "a\0b", "../a.array", "gone.array",
    "C", "float64", "array", "scalar", "host", "buffer", Bytes(), Any[], Any[Any[]], Any[0, 1 << 62, 1 << 62], Any[2, 2], Any[-2, -2], Content()]

function mistyped(random, value)
    value isa Union{Content,Vector{Any}} && !isempty(value) && rand(random) < 0.85 || return deepcopy(rand(random, ODD))
    key = value isa Content ? rand(random, [sort!(collect(keys(value))); "file"]) : rand(random, eachindex(value))
    value[key] = mistyped(random, get(value, key, nothing))
    return value
end

@testset "seeded damage" begin
    @test received(message(sample())).content["struct"].array == [(x=0x6261, y=(0x63, 0x64))]
    @test endings(random -> damaged(random, message(sample()))) ⊆ [Wire.Message, ProtocolError, Wire.Disconnected]
    decoded = Set([Wire.Message, ProtocolError])
    @test endings(random -> on_the_wire([Wire.pack(header()), damaged(random, Wire.pack(sample())), Bytes("abcd")])) == decoded
    @test endings(random -> message(mistyped(random, sample()))) == decoded
    @test endings(random -> message(sample(), mistyped(random, header()))) == decoded ∪ [Wire.Disconnected]
end

@testset "known hard cases" begin
    write(joinpath(FOLDER, "short.array"), "ab")
    for value in Any[
        array("shape" => Any[0, 1 << 62, 1 << 62]),
        array("shape" => Any[-2, -2]),
        array("shape" => Any[fill(1, 1000); 4]),
        array("frame" => 1),
        array("file" => "../short.array"),
        array("file" => "short.array"),
        array("file" => "gone.array", "shape" => Any[0]),
        array("dtype" => Any[Any["x", "uint8", Any[1 << 40]]]),
        array("dtype" => Any[Any["x", "int16", Any[]], Any["x", "int16", Any[]]], "shape" => Any[1]),
        array("dtype" => Any[Any["a\0", "int32", Any[]]], "shape" => Any[1]),
        tagged("scalar", "dtype" => "int64", "data" => Bytes("ab")),
        tagged("host", "index" => 1, "label" => "", "payload" => array("dtype" => "int32", "shape" => Any[1])),
        foldl((inner, _) -> Any[inner], 1:100; init=Any[]),
    ]
        @test_throws ProtocolError received(message(content("value" => value)))
    end
    @test_throws ProtocolError received(message(tagged("buffer", "id" => 1)))
    @test_throws ProtocolError Wire.unpack([0xa2, 0x61, 0x85])
    @test_throws ProtocolError received(on_the_wire(fill(Bytes(), 2000)))
    @test_throws ProtocolError received([0x02; fill(0xff, 8)])
    @test_throws ProtocolError Wire.unpack([0xdd, 0xff, 0xff, 0xff, 0xff])
    # Lists within lists, of which each claims the rest of the frame.
    claims = [repeat([0xdd, 0x00, 0x10, 0x00, 0x00], 70); zeros(UInt8, 1 << 20)]
    @test @allocated(message_of(() -> Wire.unpack(claims), ProtocolError)) < 64 << 20
    @test_throws ProtocolError Wire.shake_hands(PipeBuffer(Bytes("HTTP/1.1"^8)))
end
