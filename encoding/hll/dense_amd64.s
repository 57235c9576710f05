#include "go_asm.h"
#include "textflag.h"

// Both routines turn 24 packed bytes into 32 registers, or back, in each round.

// spread gives each 3 packed bytes a 32-bit word of their own. The upper lane is
// loaded from byte 8 rather than 12, so that no load passes the end.
DATA spread<>+0(SB)/8, $0x8005040380020100
DATA spread<>+8(SB)/8, $0x800b0a0980080706
DATA spread<>+16(SB)/8, $0x8009080780060504
DATA spread<>+24(SB)/8, $0x800f0e0d800c0b0a
GLOBL spread<>(SB), RODATA|NOPTR, $32

// gather drops the fourth byte of each word, and join closes the gap between lanes.
DATA gather<>+0(SB)/8, $0x0908060504020100
DATA gather<>+8(SB)/8, $0x808080800e0d0c0a
GLOBL gather<>(SB), RODATA|NOPTR, $16
DATA join<>+0(SB)/8, $0x0703060504020100
GLOBL join<>(SB), RODATA|NOPTR, $8

#define BROADCAST(word, x, y) \
	MOVL         word, AX \
	VMOVD        AX, x    \
	VPBROADCASTD x, y

// func mergePackedAVX2(r *Registers, source *packed)
TEXT ·mergePackedAVX2(SB), NOSPLIT, $0-16
	MOVQ    r+0(FP), DI
	MOVQ    source+8(FP), SI
	LEAQ    const_RegisterCount(DI), CX
	VMOVDQU spread<>(SB), Y2
	BROADCAST($0x003f003f, X3, Y3)
	BROADCAST($0x3f003f00, X4, Y4)

loop:
	VMOVDQU     (SI), X0
	VINSERTI128 $1, 8(SI), Y0, Y0
	VPSHUFB     Y2, Y0, Y0
	VPSLLD      $4, Y0, Y1
	VPBLENDW    $0xaa, Y1, Y0, Y0 // Two registers in each 16 bits.
	VPSLLW      $2, Y0, Y1
	VPAND       Y3, Y0, Y0
	VPAND       Y4, Y1, Y1
	VPOR        Y1, Y0, Y0
	VPMAXUB     (DI), Y0, Y0
	VMOVDQU     Y0, (DI)
	ADDQ        $24, SI
	ADDQ        $32, DI
	CMPQ        DI, CX
	JB          loop
	VZEROUPPER
	RET

// func packAVX2(dst *packed, r *Registers)
TEXT ·packAVX2(SB), NOSPLIT, $0-16
	MOVQ           dst+0(FP), DI
	MOVQ           r+8(FP), SI
	LEAQ           const_RegisterCount(SI), CX
	VBROADCASTI128 gather<>(SB), Y2
	VPMOVZXBD      join<>(SB), Y3
	BROADCAST($0x40014001, X4, Y4)
	BROADCAST($0x10000001, X5, Y5)

loop:
	VMOVDQU      (SI), Y0
	VPMADDUBSW   Y4, Y0, Y0 // a + b<<6
	VPMADDWD     Y5, Y0, Y0 // ab + cd<<12
	VPSHUFB      Y2, Y0, Y0
	VPERMD       Y0, Y3, Y0
	VEXTRACTI128 $1, Y0, X1
	VMOVDQU      X0, (DI)
	VMOVQ        X1, 16(DI)
	ADDQ         $24, DI
	ADDQ         $32, SI
	CMPQ         SI, CX
	JB           loop
	VZEROUPPER
	RET
