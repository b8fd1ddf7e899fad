# HMAC-SHA256 (RFC 2104) over each frame's length and bytes. SHA's own `HMAC_CTX` is not type-stable.

"The two digests with the key already in them."
struct Signer
    inner::SHA256_CTX
    outer::SHA256_CTX
end

function Signer(key::String)
    block = copyto!(zeros(UInt8, 64), sizeof(key) > 64 ? sha256(key) : Bytes(key))
    signer = Signer(SHA256_CTX(), SHA256_CTX())
    update!(signer.inner, block .⊻ 0x36)
    update!(signer.outer, block .⊻ 0x5c)
    return signer
end

function signature(signer::Signer, frames::Vector{Bytes})
    inner, outer = copy(signer.inner), copy(signer.outer)
    for frame in frames
        update!(inner, UInt8[(length(frame) >> shift) % UInt8 for shift in 56:-8:0])
        update!(inner, frame)
    end
    update!(outer, digest!(inner))
    return digest!(outer)
end

"Whether the first frame signs the others. It takes the same time wherever a forgery differs."
function is_signed(signer::Signer, frames::Vector{Bytes})
    length(frames) >= 3 && length(frames[1]) == 32 || return false
    return reduce(|, frames[1] .⊻ signature(signer, frames[2:end])) == 0
end
