package layer

/*
#cgo CFLAGS: -D_WIN32_WINNT=0x0a00
#cgo LDFLAGS: -lntdll
*/
import "C"
