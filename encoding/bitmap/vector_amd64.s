#include "go_asm.h"
#include "textflag.h"

// How many bits each value of a nibble has set.
DATA nibbleCounts<>+0(SB)/8, $0x0302020102010100
DATA nibbleCounts<>+8(SB)/8, $0x0403030203020201
GLOBL nibbleCounts<>(SB), RODATA|NOPTR, $16

// COUNT replaces each of 32 bytes by its number of set bits.
#define COUNT(offset, out) \
	VMOVDQU offset(SI), out \
	VPSRLW  $4, out, Y4     \
	VPAND   Y6, out, out    \
	VPAND   Y6, Y4, Y4      \
	VPSHUFB out, Y5, out    \
	VPSHUFB Y4, Y5, Y4      \
	VPADDB  Y4, out, out

// SUM adds the four words of Y8 into the first of X0.
#define SUM \
	VEXTRACTI128 $1, Y8, X0 \
	VPADDQ       X8, X0, X0 \
	VPSRLDQ      $8, X0, X1 \
	VPADDQ       X1, X0, X0

// func countAVX2(data []byte) int
TEXT ·countAVX2(SB), NOSPLIT, $0-32
	MOVQ           data_base+0(FP), SI
	MOVQ           data_len+8(FP), CX
	VBROADCASTI128 nibbleCounts<>(SB), Y5
	MOVL           $0x0f, AX
	VMOVD          AX, X6
	VPBROADCASTB   X6, Y6
	VPXOR          Y7, Y7, Y7
	VPXOR          Y8, Y8, Y8

loop:
	PREFETCHT0 2048(SI)
	PREFETCHT0 2112(SI)
	COUNT(0, Y0)
	COUNT(32, Y1)
	COUNT(64, Y2)
	COUNT(96, Y3)
	VPADDB  Y1, Y0, Y0
	VPADDB  Y3, Y2, Y2
	VPADDB  Y2, Y0, Y0
	VPSADBW Y7, Y0, Y0
	VPADDQ  Y0, Y8, Y8
	ADDQ    $const_strideBytes, SI
	SUBQ    $const_strideBytes, CX
	JNZ     loop
	SUM
	VMOVQ   X0, ret+24(FP)
	VZEROUPPER
	RET

// func countAVX512(data []byte) int
TEXT ·countAVX512(SB), NOSPLIT, $0-32
	MOVQ  data_base+0(FP), SI
	MOVQ  data_len+8(FP), CX
	VPXOR Y8, Y8, Y8

loop:
	PREFETCHT0    2048(SI)
	PREFETCHT0    2112(SI)
	VPOPCNTQ      (SI), Z0
	VPOPCNTQ      64(SI), Z1
	VPADDQ        Z1, Z0, Z0
	VPADDQ        Z0, Z8, Z8
	ADDQ          $const_strideBytes, SI
	SUBQ          $const_strideBytes, CX
	JNZ           loop
	VEXTRACTI64X4 $1, Z8, Y0
	VPADDQ        Y0, Y8, Y8
	SUM
	VMOVQ         X0, ret+24(FP)
	VZEROUPPER
	RET

#define STEP(instruction, offset) \
	VMOVDQU     offset(DX)(AX*1), Y0     \
	instruction offset(SI)(AX*1), Y0, Y0 \
	VMOVDQU     Y0, offset(DI)(AX*1)

#define APPLY(label, instruction) \
label:                              \
	STEP(instruction, 0)        \
	STEP(instruction, 32)       \
	STEP(instruction, 64)       \
	STEP(instruction, 96)       \
	ADDQ $const_strideBytes, AX \
	CMPQ AX, CX                 \
	JB   label                  \
	VZEROUPPER                  \
	RET

// func applyAVX2(operation Operation, dst, x, y []byte)
TEXT ·applyAVX2(SB), NOSPLIT, $0-80
	MOVBLZX operation+0(FP), BX
	MOVQ    dst_base+8(FP), DI
	MOVQ    dst_len+16(FP), CX
	MOVQ    x_base+32(FP), SI
	MOVQ    y_base+56(FP), DX
	XORL    AX, AX
	CMPL    BX, $const_Or
	JEQ     or
	CMPL    BX, $const_Xor
	JEQ     xor
	CMPL    BX, $const_Diff
	JEQ     diff
	APPLY(and, VPAND)
	APPLY(or, VPOR)
	APPLY(xor, VPXOR)
	APPLY(diff, VPANDN)
