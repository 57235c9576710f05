#include "textflag.h"

TEXT ·Prefetch(SB), NOSPLIT, $0-8
	MOVD address+0(FP), R0
	PRFM (R0), PLDL1KEEP
	RET

TEXT ·PrefetchPair(SB), NOSPLIT, $0-16
	MOVD address+0(FP), R0
	MOVD distance+8(FP), R1
	PRFM (R0), PLDL1KEEP
	ADD  R1, R0
	PRFM (R0), PLDL1KEEP
	RET
