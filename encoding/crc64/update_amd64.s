#include "textflag.h"

// STEP carries a 16-byte lane 64 bytes forward and adds the data found there.
#define STEP(lane, offset) \
	MOVO      lane, X5;        \
	PCLMULQDQ $0x00, X4, lane; \
	PCLMULQDQ $0x11, X4, X5;   \
	MOVOU     offset(SI), X6;  \
	PXOR      X6, X5;          \
	PXOR      X5, lane

// func fold(block *[64]byte, crc uint64, data []byte)
TEXT ·fold(SB), NOSPLIT, $0-40
	MOVQ  block+0(FP), DI
	MOVQ  crc+8(FP), X5
	MOVQ  data_base+16(FP), SI
	MOVQ  data_len+24(FP), CX
	MOVOU 0(SI), X0
	MOVOU 16(SI), X1
	MOVOU 32(SI), X2
	MOVOU 48(SI), X3
	PXOR  X5, X0
	SUBQ  $64, CX

	// x^575 and x^511 modulo the polynomial: 512 bits forward for each half of
	// a lane, less the one bit that a product of reflected operands gains.
	MOVQ       $0xaf86efb16d9ab4fb, AX
	MOVQ       AX, X4
	MOVQ       $0xf49784a634f014e4, AX
	MOVQ       AX, X5
	PUNPCKLQDQ X5, X4

next:
	ADDQ $64, SI
	STEP(X0, 0)
	STEP(X1, 16)
	STEP(X2, 32)
	STEP(X3, 48)
	SUBQ $64, CX
	JNZ  next

	MOVOU X0, 0(DI)
	MOVOU X1, 16(DI)
	MOVOU X2, 32(DI)
	MOVOU X3, 48(DI)
	RET
