if exists("b:current_syntax")
  finish
endif
let b:current_syntax = "wyn"

syntax iskeyword @,48-57,_,'
syntax keyword wynKeyword def entry extern functor local module resource sig type in let with
syntax keyword wynControl case do else for if loop match then while
syntax keyword wynImport import include open
syntax keyword wynBoolean true false
syntax keyword wynType texture2d sampler storage_image
syntax match wynType /\v<(vec[234]|mat[234](x[234])?)?(bool|[iu](8|16|32|64)|f(16|32|64))>/
syntax match wynNumber /\v<\d\w*(\.\d\w*)?([eEpP]@1<=[+-]\d\w*)?/
syntax match wynConstructor /#\h\k*/
syntax match wynAttribute /#\[[^]]*\]/
syntax match wynHole /???/
syntax match wynString /"[^"]*"/
syntax match wynComment /--.*/

highlight default link wynKeyword Keyword
highlight default link wynControl Conditional
highlight default link wynImport Include
highlight default link wynBoolean Boolean
highlight default link wynType Type
highlight default link wynNumber Number
highlight default link wynConstructor Constant
highlight default link wynAttribute PreProc
highlight default link wynHole Todo
highlight default link wynString String
highlight default link wynComment Comment
