module cltap/test/browser

go 1.27.0

replace cltap => ../..

require (
	cltap v0.0.0-00010101000000-000000000000
	github.com/chromedp/cdproto v0.162.8
	github.com/chromedp/chromedp v0.25.0
)

require (
	github.com/dustin/go-humanize v1.1.0 // indirect
	github.com/go-json-experiment/json v1.27.2 // indirect
	github.com/klauspost/compress v1.21.1 // indirect
	golang.org/x/sys v0.51.0 // indirect
)
